SLIPS = {
    "seeds_needed": [("2 * (", "("), ("math.ceil", "math.floor"), (" ** 2", "")],
    "my_permutation_test": [
        ("mean().abs()", "mean()"),
        (">= observed - 1e-9", "> observed"),
        ("1 - 2 * (choice >> i & 1)", "choice >> i & 1"),
    ],
    "error_from_bins": [
        (".abs().sum()", ".sum().abs()"),
        (
            "(confidence - right).abs().sum() / count.sum()",
            "((confidence - right) / count).abs().mean()",
        ),
        ("count.sum()", "len(count)"),
    ],
    "asked_confidence": [
        (" + (1 - ratio) / classes", ""),
        ("1 - (1 - share) ** steps", "min(1, share * steps)"),
        ("/ classes", "/ (classes - 1)"),
    ],
    "paired_error": [
        ("(after - before).var()", "(after.var() + before.var())"),
        (".var()", ".var(correction=0)"),
        (" / len(after)", ""),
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
    "skill_kept": [
        ("1 / classes", "0"),
        ("(own - chance)", "own"),
        ("(own - chance)", "(1 - chance)"),
    ],
    "pairing_ratio": [
        (".sqrt()", ""),
        ("first.var() + second.var()", "(first + second).var()"),
        ("first.var() + second.var()", "(first.std() + second.std()) ** 2"),
    ],
    "ruled_out": [
        ("(claimed - difference).abs()", "claimed - difference"),
        ("(claimed - difference)", "claimed"),
        ("> margin", "> margin / 2"),
    ],
    "my_holm": [
        ("ttest_rel", "ttest_ind"),
        ("(len(scores) - rank)", "len(scores)"),
        ("break", "continue"),
        ("found[arm]", "found[rank]"),
    ],
    "trend": [
        ("bands - bands.mean()", "bands"),
        ("(centred @ centred)", "len(bands)"),
        ("(centred @ centred)", "(bands @ bands)"),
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
