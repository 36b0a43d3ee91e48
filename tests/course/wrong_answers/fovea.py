SLIPS = {
    "draw_cells": [(" / weights.sum()", ""), ("<", ">"), (".cumsum(0)", "")],
    "choose_cells": [
        ("detail(levels[0])", "F.adaptive_avg_pool2d(detail(levels[1]), levels[0].shape[2:])"),
        ("(1, 2), keepdim=True", ""),
        (" + interest.mean((1, 2), keepdim=True)", ""),
    ],
    "calibration_error": [
        ("bins.bincount(confidence - right)", "(confidence - right)"),
        (".abs().sum()", ".sum().abs()"),
        ("len(right)", "10"),
        (".long()", ".round().long()"),
    ],
    "glimpses_taken": [
        (" + 1", ""),
        ("torch.where(sure.any(1), first, probs.shape[1])", "first"),
        ("sure.int().argmax(1)", "probs.amax(-1).argmax(1)"),
        ("probs.amax(-1)", "probs[..., 1]"),
    ],
    "my_temperature": [
        ("/ 10**log_t", "* 10**log_t"),
        ("-2.5, 2.5", "-1.3, 0.7"),
        ("range(40)", "range(8)"),
        ("logits.double()", "logits.softmax(-1)"),
    ],
    "fovea_loss": [
        ("torch.arange(len(logits))", "torch.arange(1, len(logits) + 1)"),
        ("log_p.mean(-1)", "log_p.sum(-1)"),
        ("(1 - head_start) * ", ""),
    ],
    "my_early_exit": [
        ("move, state)", "move, None)"),
        ("start=t", "start=0"),
        ("probs, t + 1", "probs, t"),
        ("break", "pass"),
    ],
    "exact_gradient": [
        (" - probs @ rewards", ""),
        ("probs @ rewards", "rewards.mean()"),
        ("probs * (", "("),
    ],
    "my_policy_loss": [
        (".detach()", ""),
        ("-1, keepdim=True", ""),
        ("-(advantages", "(advantages"),
    ],
    "my_oracle": [
        ("reader.fork().look", "reader.look"),
        ("max(", "min("),
        ("reader.look(*best)", "pass"),
    ],
    "ruled_out": [
        ("after / after.sum()", "after"),
        (" + boxes[:, 2:] / 2", ""),
        (" - look[:2]", ""),
        ("miss, 1.0", "0.0, 1.0"),
    ],
    "best_box": [
        ("votes.sum(1).argmax()", "probs.argmax()"),
        (" / chosen.sum()", ""),
        ("> 0.3) * probs", "> 0.3) * 1.0"),
    ],
    "remembered": [
        ("total / 2, weight / 2", "total / 2, weight"),
        (" + 0.05", ""),
        ("if glance:", "if not glance:"),
    ],
    "tiles_read": [
        ("level + 1 < levels and ", ""),
        ("side - 1) // span - at // span + 1", "side - 1) // span - at // span"),
        ("2 ** (level + 1)", "2**level"),
    ],
}
