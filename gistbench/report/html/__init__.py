"""A board as one HTML file that opens offline, and a front page over several boards."""

from gistbench.report.html.front_page import board_page, write_front_page
from gistbench.report.html.page import Report, write_report

__all__ = ["Report", "board_page", "write_front_page", "write_report"]
