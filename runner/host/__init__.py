"""This machine's folders and files: where things live, atomic writes, locks and digests."""
