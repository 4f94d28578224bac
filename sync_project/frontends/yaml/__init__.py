"""Flink CDC's pipelines."""
