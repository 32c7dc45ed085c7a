"""Labelling silences by what happened next, and finding the speech that the labels rest on."""
