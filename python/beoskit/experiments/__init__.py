"""The studies behind the commands. They compute results, and leave drawing to the reports."""
