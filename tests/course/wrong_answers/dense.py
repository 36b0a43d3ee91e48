SLIPS = {
    "fold_tokens": [
        ("-rows * cols :", ": rows * cols"),
        (".transpose(1, 2)", ""),
        ("-1, rows, cols)", "-1, cols, rows).mT"),
    ],
    "my_fpn": [
        ("above = merged", "above = outputs[0]"),
        ("above = merged", 'above = conv(maps[k], f"inner_blocks.{k}", 0)'),
        ("merged.shape[2:]", "scale_factor=2"),
        ('"nearest"', '"bilinear"'),
        ('weights[f"{name}.0.bias"], ', ""),
    ],
    "staircase_area": [
        (".flip(0).cummax(0).values.flip(0)", ""),
        ("/ objects", "/ hits.sum()"),
        (" * hits", ""),
    ],
    "my_matching": [
        ("descending=True", ""),
        ("free.remove(best)", "pass"),
        ("if hit:", "if best is not None:"),
        (">= threshold", "> threshold"),
        ("lambda i: overlaps[i]", "lambda i: bool(overlaps[i] >= threshold)"),
    ],
    "with_mirror": [
        (").flip(-1).softmax", ").softmax"),
        ("flip(-1)", "flip(-2)"),
        ("(direct + mirrored) / 2", "((direct.log() + mirrored.log()) / 2).softmax(0)"),
    ],
    "sliding_windows": [
        ("[*range(0, last, stride), last]", "range(0, last + 1, stride)"),
        ("range(0, last, stride)", "range(0, last + 1, stride)"),
        ("max(length - window, 0)", "length - window"),
        ("total / count", "total"),
        ("cols] += logits", "cols] = logits"),
    ],
    "survivors": [
        ("for j in kept", "for j in range(i)"),
        ("for j in kept", "for j in kept[-1:]"),
        ("<= limit", "> limit"),
    ],
    "anchor_targets": [
        ("    labels[ious.argmax(0)] = 1\n", ""),
        ("    labels[best >= 0.7] = 1\n", ""),
        ("best < 0.3", "best < 0.7"),
        ("(goal - centre) / sides", "(goal - centre) / goal_sides"),
        (" * (labels == 1)[:, None]", ""),
    ],
    "mirrored_boxes": [
        ("width - right, top, width - left", "width - left, top, width - right"),
        ("width - ", "width - 1 - "),
        ("width - right, top, width - left, bottom", "left, width - bottom, right, width - top"),
    ],
}
