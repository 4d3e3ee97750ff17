"""`vendor`: keeping a program's libraries beside it where it is built or installed."""
