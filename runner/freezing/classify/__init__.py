"""Which of a repository's files are tests, and which are protected. Nothing here runs a program."""
