"""The one exception that users are meant to see."""


class AdrasterError(Exception):
    """A problem that the user can put right. The message is one sentence: cause, then remedy."""
