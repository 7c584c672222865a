"""Components for saved views, reports, members and share links."""
