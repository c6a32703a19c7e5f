def shout(text):
    """Louder."""
    return text.upper()
