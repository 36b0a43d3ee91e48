SLIPS = {
    "seeds_needed": [("2 * (", "("), ("math.ceil", "math.floor"), (" ** 2", "")],
    "my_permutation_test": [
        ("mean().abs()", "mean()"),
        (">= observed - 1e-9", "> observed"),
        ("1 - 2 * (choice >> i & 1)", "choice >> i & 1"),
    ],
    "gains_by_seed": [
        (" & theirs.keys()", ""),
        ("sorted(ours.keys() & theirs.keys())", "[seed for seed in ours if seed in theirs]"),
        ("== baseline", "!= arm"),
    ],
    "move_entropy": [
        ("positions.diff(dim=0)", "positions.diff(dim=0).abs()"),
        ("log2", "log"),
        ("len(moves)", "len(positions)"),
    ],
    "my_holm": [
        ("ttest_rel", "ttest_ind"),
        ("(len(scores) - rank)", "len(scores)"),
        ("break", "continue"),
        ("found[arm]", "found[rank]"),
    ],
    "shares_of_gap": [
        ("means[:-1] - means[1:]", "means[0] - means[1:]"),
        ("steps.sum()", "steps.abs().sum()"),
        ("scores.mean(1)", "scores[:, 0]"),
    ],
    "interaction": [
        ("(first - neither)", "(second - neither)"),
        (" - (first - neither)", ""),
        ("(both - second)", "(both - neither)"),
    ],
}
