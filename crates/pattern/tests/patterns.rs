use std::cell::Cell;
use std::str::FromStr;

use tensorscope_graph::DType;
use tensorscope_pattern::{GraphView, ParseError, Step};

type Pattern = tensorscope_pattern::Pattern<String, Condition>;

#[derive(Clone, Copy)]
enum Condition {
    Once,
    Scalar,
    Omitted,
}

impl FromStr for Condition {
    type Err = ();

    fn from_str(word: &str) -> Result<Condition, ()> {
        match word {
            "once" => Ok(Condition::Once),
            "scalar" => Ok(Condition::Scalar),
            "omitted" => Ok(Condition::Omitted),
            _ => Err(()),
        }
    }
}

/// Statements such as `y Add x 0.5`: a result, an operator and its operands. The last is the root.
struct Graph<'a> {
    nodes: Vec<Vec<&'a str>>,
    dtype: DType,
    operands_read: Cell<usize>,
}

impl<'a> Graph<'a> {
    fn new(text: &'a str) -> Graph<'a> {
        let nodes = text.split(';').map(|node| node.split_whitespace().collect()).collect();
        Graph { nodes, dtype: DType::F32, operands_read: Cell::new(0) }
    }

    fn root(&self) -> usize {
        self.nodes.len() - 1
    }

    fn matches(&self, pattern: &str) -> bool {
        parsed(pattern).find(self, self.root()).is_some()
    }

    fn captured(&self, pattern: &str, name: &str) -> Option<&'a str> {
        parsed(pattern).find(self, self.root()).expect(pattern).value(name)
    }
}

impl<'a> GraphView for &Graph<'a> {
    type Node = usize;
    type Value = &'a str;
    type Operator = String;
    type Condition = Condition;

    fn has_operator(self, node: usize, operator: &String) -> bool {
        self.nodes[node][1] == operator
    }

    fn commutes(self, node: usize) -> bool {
        matches!(self.nodes[node][1], "Add" | "Mul")
    }

    fn accepts_operand_count(self, node: usize, count: usize) -> bool {
        self.nodes[node][1] != "Concat" || self.nodes[node][2..].len() == count
    }

    fn operand(self, node: usize, position: usize) -> Option<&'a str> {
        self.operands_read.update(|count| count + 1);
        self.nodes[node].get(2 + position).copied()
    }

    fn producer(self, value: &str, _: usize) -> Option<usize> {
        self.nodes.iter().position(|node| node[0] == value)
    }

    fn meets(self, value: Option<&'a str>, condition: Condition, _: usize) -> bool {
        let operands = self.nodes.iter().flat_map(|node| &node[2..]);
        match condition {
            Condition::Once => operands.filter(|operand| Some(**operand) == value).count() == 1,
            Condition::Scalar => value.is_some_and(|value| self.number(value).is_some()),
            Condition::Omitted => value.is_none(),
        }
    }

    fn number(self, value: &str) -> Option<f64> {
        value.parse().ok()
    }

    fn dtype(self, _: &str) -> Option<DType> {
        Some(self.dtype)
    }
}

fn parsed(pattern: &str) -> Pattern {
    pattern.parse().expect(pattern)
}

#[test]
fn a_repeated_name_is_one_value() {
    let silu = "Mul(x, Sigmoid(x))";
    assert_eq!(Graph::new("s Sigmoid a; y Mul a s").captured(silu, "x"), Some("a"));
    assert!(!Graph::new("s Sigmoid a; y Mul b s").matches(silu));
}

#[test]
fn only_commutative_operands_are_swapped() {
    assert!(Graph::new("n Neg a; y Add n b").matches("Add(_, Neg())"));
    assert!(!Graph::new("n Neg a; y Sub n b").matches("Sub(_, Neg())"));
}

#[test]
fn a_later_operand_can_undo_the_order_of_an_earlier_one() {
    let graph = Graph::new("p Mul a b; y Sub p b");
    assert_eq!(graph.captured("Sub(Mul(x, other), x)", "other"), Some("a"));
}

#[test]
fn an_alternative_that_fails_captures_nothing() {
    let graph = Graph::new("p Pow a 3; y Relu p");
    let pattern = "Relu(Pow(squared, 2) | Pow(cubed, 3)) | Tanh(squared)";
    assert_eq!(graph.captured(pattern, "squared"), None);
    assert_eq!(graph.captured(pattern, "cubed"), Some("a"));
    assert_eq!(Graph::new("y Tanh b").captured(pattern, "squared"), Some("b"));
}

#[test]
fn an_optional_node_is_taken_unless_that_fails() {
    let graph = Graph::new("c Cast a; y Sub c c");
    assert_eq!(graph.captured("Sub(Cast?(x))", "x"), Some("a"));
    assert_eq!(graph.captured("Sub(Cast?(x), x)", "x"), Some("c"));
    assert_eq!(graph.captured("Sub(Neg|Abs?(x))", "x"), Some("c"));
}

#[test]
fn a_definition_binds_each_use_of_its_name() {
    let pattern = "mean = ReduceMean(x); Div(Sub(x, mean), mean)";
    assert!(Graph::new("m ReduceMean a; d Sub a m; y Div d m").matches(pattern));
    assert!(!Graph::new("m ReduceMax a; d Sub a m; y Div d m").matches(pattern));
    assert!(!Graph::new("m ReduceMean a; n ReduceMean a; d Sub a m; y Div d n").matches(pattern));
}

#[test]
fn a_match_gives_nodes_and_numbers_by_name() {
    let graph = Graph::new("e Exp a; y Mul 2.5 e");
    let pattern = parsed("Mul(power = Exp(), scalar factor)");
    let found = pattern.find(&graph, 1).unwrap();
    assert_eq!(found.node("power"), Some(0));
    assert_eq!(found.number("factor"), Some(2.5));
    assert!(matches!(
        found.steps(),
        [Step::Node(1), _, Step::Node(0), Step::Condition { value: "2.5", .. }, _]
    ));
}

#[test]
fn a_condition_covers_one_alternative_unless_they_are_grouped() {
    let shared = Graph::new("e Exp a; other Neg e; y Relu e");
    assert!(shared.matches("Relu(once Log() | Exp())"));
    assert!(!shared.matches("Relu(once (Log() | Exp()))"));
    assert!(Graph::new("e Exp a; y Relu e").matches("Relu(once (Log() | Exp()))"));
}

#[test]
fn an_omitted_operand_matches_only_what_allows_it() {
    let graph = Graph::new("y Clip a");
    assert!(graph.matches("Clip(x, _, scalar | omitted)"));
    for operand in ["low", "scalar", "0", "Cast?(_)"] {
        assert!(!graph.matches(&format!("Clip(x, {operand})")), "{operand}");
    }
}

#[test]
fn the_graph_says_whether_further_operands_are_free() {
    assert!(Graph::new("y Conv a w b").matches("Conv(x, w)"));
    assert!(!Graph::new("y Concat a b c").matches("Concat(x, y)"));
}

#[test]
fn a_refused_match_is_followed_by_the_next() {
    let graph = Graph::new("y Add a b");
    let mut offered = Vec::new();
    let taken = parsed("Add(x, _)").find_map(&graph, 0, |found| {
        offered.push(found.value("x")?);
        found.value("x").filter(|&x| x == "b")
    });
    assert_eq!(offered, ["a", "b"]);
    assert_eq!(taken, Some("b"));
}

#[test]
fn a_number_matches_as_closely_as_its_type_holds_it() {
    for (constant, dtype, literal, matches) in [
        ("0.0447150", DType::F32, "0.044715", true),
        ("0.0446777", DType::F32, "0.044715", false),
        ("0.0446777", DType::BF16, "0.044715", true),
        ("1.4140625", DType::F16, "1.41421356", true),
        ("1.4142135", DType::F32, "1.414", true),
        ("1.4142135", DType::F32, "1.4", false),
        ("2.015625", DType::BF16, "2", false),
        ("-0.5", DType::F32, "-0.5", true),
        ("0.00001", DType::F32, "1e-5", true),
    ] {
        let text = format!("y Pow a {constant}");
        let graph = Graph { dtype, ..Graph::new(&text) };
        assert_eq!(graph.matches(&format!("Pow(_, {literal})")), matches, "{constant} {literal}");
    }
}

#[test]
fn backtracking_is_bounded() {
    // Each of the 30 sums matches in both orders, and each of those ways fails at the very end.
    let sums: String = (0..30).map(|k| format!("v{} Add v{k} v{k};", k + 1)).collect();
    let text = format!("{sums} y Sub v30 a");
    let chain = format!("{}_{}", "Add(".repeat(30), ")".repeat(30));
    let graph = Graph::new(&text);
    assert!(graph.matches(&format!("Sub({chain}, _)")));
    assert!(!graph.matches(&format!("Sub({chain}, 1)")));
    assert!(graph.operands_read.get() < 10_000);
}

#[test]
fn a_pattern_knows_the_operators_that_it_needs() {
    let pattern = parsed("Relu|Tanh(Cast?(Conv() | Gemm())) | Clip(Conv())");
    assert_eq!(pattern.root_operators().collect::<Vec<_>>(), ["Relu", "Tanh", "Clip"]);
    assert!(pattern.may_match(&|op| op == "Tanh" || op == "Gemm"));
    assert!(!pattern.may_match(&|op| op == "Clip" || op == "Gemm"));
}

#[test]
fn malformed_patterns_say_what_is_wrong() {
    for (text, problem) in [
        ("", "an operand is missing"),
        ("Relu(Conv()", "a ',' or ')' is missing"),
        ("Relu", "an operator's '(' is missing"),
        ("x", "it must start with an operator"),
        ("Relu(x) | Cast?(x)", "it must start with an operator"),
        ("Relu(x) y", "'y' follows its end"),
        ("Relu(1x)", "'1x' is not an operand"),
        ("x = Exp() Relu(x)", "the ';' after a definition is missing"),
        ("x = Exp(x); Relu(x)", "'x' is defined after it is used, or twice"),
    ] {
        assert_eq!(
            Pattern::from_str(text).err().map(|it| it.to_string()).as_deref(),
            Some(problem)
        );
    }
    for opening in ["Relu(", "(", "once ", "Relu(x = "] {
        assert_eq!(Pattern::from_str(&opening.repeat(10_000)).err(), Some(ParseError::TooLong));
    }
}
