"""Users' files as a model's inputs. Errors name rows and columns, and never quote a value."""
