"""Qwen Code, as seen on 0.24.4."""
