"""Crammer and Singer's multiclass SVM."""
