"""Kernel SVMs as linear ones on Nystroem features."""
