SLIPS = {
    "weighted_mean": [
        ("B.sum(0)", "B.mean(0)"),
        ("v.T @ B", "v.T @ (B / B.sum(1, keepdim=True))"),
        ("C @ B.sum(0)", "B @ C.sum(0)"),
    ],
    "my_two_way_scan": [
        ("dt[t, way]", "dt[t, 0]"),
        ("order.flip(0)", "order"),
        ("sums[t] +=", "sums[t] ="),
        ("[order, order.flip(0)]", "[order.argsort(), order.argsort().flip(0)]"),
        (" / sums[:, -1:]", ""),
    ],
    "mean_work": [
        ("< stop_at", "> stop_at"),
        (".cumprod(1)", ""),
        ("costs[0] + ", ""),
    ],
    "my_teacher": [
        (" / n**0.5", ""),
        ("softmax(-1)", "softmax(-2)"),
        ("block.norm2(x)", "x"),
        ("(3, mixer.heads, -1)).permute(2, 0, 3", "(mixer.heads, 3, -1)).permute(3, 0, 2"),
    ],
    "fold_layer_scale": [
        ("gamma[:, None]", "gamma"),
        ("gamma * bias", "bias"),
        ("gamma[:, None] * weight", "weight"),
    ],
    "teacher_divergence": [
        ("p.exp()", "q.exp()"),
        (".sum(1).mean()", ".mean()"),
        ("(p - q)", "(-q)"),
    ],
}
