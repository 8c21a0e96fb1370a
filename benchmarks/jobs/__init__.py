"""Each module defines jobs, and imports a library only inside the contender that uses it."""
