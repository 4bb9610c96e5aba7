"""Stages. `specs` names them and is light to import; `builders` computes them, with torch."""
