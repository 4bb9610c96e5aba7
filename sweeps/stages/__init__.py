"""Stages. `specs` names them and is light to import; `learning` and `scoring` compute them, with torch."""
