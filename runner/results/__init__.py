"""What can be done with one stored result: show it, pack it, note a review, run it again, or enter its workspace."""
