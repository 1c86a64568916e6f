"""Turns a request into a workload."""
