"""Judges an expression against its baseline."""
