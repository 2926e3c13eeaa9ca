"""Draws the ratios of a benchmark run."""

from beoskit import plot_style
from beoskit._base.plotting import COLOURS
from beoskit.report.style import panels


def draw_chart(ratios, path):
    bars = [(job, peer, ratio) for job, peers in ratios.items() for peer, ratio in peers.items()]
    colours = [COLOURS[list(ratios).index(job) % 2 * 5] for job, _, _ in bars]
    with plot_style():
        figure, (ax,) = panels(height=0.7 + 0.17 * len(bars))
        lengths = [ratio - 1 for _, _, ratio in bars]
        ax.barh(range(len(bars)), lengths, left=1, color=colours)
        for row, (_, _, ratio) in enumerate(bars):
            ax.text(max(ratio, 1), row, f" {ratio:.1f}×", va="center", fontsize=7)
        ax.set_yticks(range(len(bars)), [f"{job}: {peer}" for job, peer, _ in bars], fontsize=7)
        ax.set(xscale="log", xlabel="Peer's time over beoskit's", ylim=(len(bars) - 0.4, -0.6))
        ax.set_xlim(min(1, 1 + min(lengths)), 2 * max(lengths))
        ax.xaxis.set_major_formatter("{x:g}×")
        figure.savefig(path, dpi=150)
