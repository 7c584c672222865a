"""The two front ends: the Dash web application and the command line.

Imports point downward through four layers: entry points (`cli`, `server`), handlers (`callbacks`,
`routes`), UI (`pages`, `components`) and services (`services`, `auth`, `urls`, `settings`).
"""
