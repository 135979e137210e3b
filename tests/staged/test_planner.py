"""What the planner's search reuses must fit wherever it is used."""

import mdpsolve


def test_a_table_keeps_the_order_of_its_rows_in_any_cut():
    spec = {
        "discount": 0.9,
        "variables": {"x": "0..2", "y": "0..3"},
        "random": {"d": "bernoulli(0.5)"},
        "next": {"x": "(x + y + d) % 3"},
        "reward": "d * (10 * x + y)",
    }
    outline = mdpsolve.load(spec, storage="staged").implicit._outline
    planner, cut = outline.planner, outline.ends.first
    for axes in (cut.axes, cut.axes[::-1]):
        outlook = planner.outlook(cut._replace(axes=axes))
        move = planner._tabled(outlook, frozenset([*axes, *outlook.draws]))
        reward = move.sample.table.reward.reshape([axis.size for axis in move.rows])
        by_x = reward if move.rows[0].size == 3 else reward.T
        assert by_x.tolist() == [[(10 * x + y) / 2 for y in range(4)] for x in range(3)]
