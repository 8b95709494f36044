use super::*;

fn dim(text: &str) -> Dim {
    Dim::parse(text)
}

#[test]
fn equal_polynomials_have_one_form() {
    assert_eq!(dim("(a + b) * (a - b)"), dim("a*a - b*b"));
    assert_eq!(dim("2*a*a + b - 1").to_string(), "2*a^2 + b - 1");
    assert_eq!(dim("a + 1") - dim("a"), 1);
}

#[test]
fn division_cancels_common_factors() {
    assert_eq!(dim("192*b*(p + s)").floor_div(dim("b*(p + s)")), 192);
    assert_eq!(dim("(4*h + 3) // 2"), dim("2*h + 1"));
    assert_eq!(dim("((h + 1) // 2 + 1) // 2"), dim("(h + 3) // 4"));
}

#[test]
fn a_single_slash_divides_exactly() {
    assert_eq!(dim("floor(h/2 - 1/2) + 1"), dim("(h + 1) // 2"));
    assert_eq!(dim("floor(floor(h/2 - 1/2)/2) + 1"), dim("(h + 3) // 4"));
    assert_ne!(dim("h/2*2"), dim("h//2*2"));
}

#[test]
fn overflow_is_invalid_and_stays_so() {
    let huge = Dim::from(i64::MAX) * 2;
    assert!(!huge.is_valid());
    assert!(!(huge * Dim::from(0)).is_valid());
    assert!(!Dim::from(1).floor_div(0).is_valid());
}

#[test]
fn comparisons_hold_for_every_size() {
    assert_eq!(dim("n").least(i64::MAX), dim("n"));
    assert!(dim("n").differs_from(&Dim::from(-1)));
    assert!(!dim("n").differs_from(&Dim::ZERO));
    assert_eq!(dim("n").broadcast(&dim("min(n, 512)")), Some(dim("n")));
    assert_eq!(Dim::from(2).broadcast(&Dim::from(3)), None);
}

#[test]
fn text_that_is_no_formula_is_one_symbol() {
    for name in ["batch size", "batch-size", "unk__17", "?", "f(x)", "-1"] {
        assert_eq!(dim(name).as_symbol().map(|symbol| &*symbol.name), Some(name));
    }
}

#[test]
fn symbolic_arithmetic_agrees_with_integers() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let sizes = [rng.i64(0..40), rng.i64(1..40)];
        let mut pool = vec![(dim("a"), sizes[0]), (dim("b"), sizes[1])];
        for _ in 0..6 {
            let (x, xv) = pool[rng.usize(..pool.len())].clone();
            let (y, yv) = pool[rng.usize(..pool.len())].clone();
            let k = rng.i64(1..7);
            pool.push(match rng.u8(..7) {
                0 => (x + y + k, xv + yv + k),
                1 => (x - y, xv - yv),
                2 => (x * dim("b") * k, xv * sizes[1] * k),
                3 => (x.floor_div(k), xv.div_euclid(k)),
                4 => (x.ceil_div(k), -(-xv).div_euclid(k)),
                5 => (x.least(y), xv.min(yv)),
                _ => (x.greatest(y), xv.max(yv)),
            });
        }
        let bind = |symbol: &Symbol| Some(Dim::from(sizes[usize::from(&*symbol.name == "b")]));
        for (formula, value) in pool {
            assert_eq!(formula.substitute(&bind), value, "{formula} at {sizes:?}");
        }
    }
}
