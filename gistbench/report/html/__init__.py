"""A board as one HTML file that opens offline."""

from gistbench.report.html.page import Report, write_report

__all__ = ["Report", "write_report"]
