"""Prints a benchmark's results as Markdown tables."""


def print_table(title, header, rows):
    print(f"\n{title}\n")
    print("| " + " | ".join(header) + " |")
    print("|---" * len(header) + "|")
    for row in rows:
        cells = (cell if isinstance(cell, str) else f"{cell:.3f}" for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)
