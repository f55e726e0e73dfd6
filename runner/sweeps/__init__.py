"""Plans, the sweep folder, dispatch and progress."""
