"""The front end for scikit-learn estimators."""
