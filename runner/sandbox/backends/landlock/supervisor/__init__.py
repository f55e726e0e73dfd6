"""The process that starts one command under Landlock, answers for it, and ends it.

It runs on the base interpreter, outside the runner. So this package uses the standard library alone, and
imports its own modules by relative names.
"""
