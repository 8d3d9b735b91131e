"""`widemargin libsvm`: LIBSVM's tools, with their flags, files and wording."""
