"""Readers of XGBoost, LightGBM and CatBoost models. Each library is imported only for its own."""
