"""Base trees, the pool of their copies, and reading what was edited in one."""
