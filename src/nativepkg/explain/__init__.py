"""From a pasted error to its cause and cure. The errors and the finding pages are data files."""

from nativepkg.explain.answers import Answer, explain_text
from nativepkg.explain.codes import Status, decode_status

__all__ = ["Answer", "Status", "decode_status", "explain_text"]
