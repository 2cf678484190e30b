"""ROC curves, pictures and HTML pages."""
