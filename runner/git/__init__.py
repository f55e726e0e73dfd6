"""Reading history, and making trees and patches with Git's plumbing."""
