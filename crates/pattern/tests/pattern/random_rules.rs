//! The index against the naive matcher. Names and values are few, so that patterns and events often meet.

use fastrand::Rng;
use queuebridge_pattern::{Document, Index, Pattern};
use serde_json::{Map, Value, json};

use crate::naive;

struct Random(Rng);

impl Random {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())]
    }

    fn several(&mut self, least: usize, most: usize, mut make: impl FnMut(&mut Self) -> Value) -> Value {
        (0..self.0.usize(least..=most)).map(|_| make(self)).collect()
    }

    fn text(&mut self, least: usize) -> String {
        (0..self.0.usize(least..4)).map(|_| self.pick(&['x', 'x', 'X', 'y', 'é', 'É'])).collect()
    }

    fn number(&mut self) -> f64 {
        f64::from(self.0.i8(-4..5)) * self.pick(&[0.5, 1.0, 1.0, 1000.0])
    }

    fn address(&mut self) -> String {
        format!("10.0.{}.{}", self.0.u8(..2), self.0.u8(..))
    }

    fn scalar(&mut self) -> Value {
        match self.0.u8(..9) {
            0 => json!(self.pick(&[None, Some(true), Some(false)])),
            1 => json!(self.0.i8(-4..5)),
            2 | 3 => json!(self.number()),
            4 => json!(self.address()),
            _ => json!(self.text(0)),
        }
    }

    fn wildcard(&mut self) -> String {
        let middle: String = (0..self.0.u8(..3)).map(|_| self.text(1) + "*").collect();
        format!("{}*{middle}{}", self.pick(&["", "", "x", "é"]), self.pick(&["", "", "x", "y"]))
    }

    fn test(&mut self) -> Value {
        let (affix, low) = (self.pick(&["prefix", "suffix"]), self.number());
        match self.0.u8(..16) {
            0 => json!({ affix: self.text(0) }),
            1 => json!({ affix: { "equals-ignore-case": self.text(0) } }),
            2 => json!({ "equals-ignore-case": self.text(0) }),
            3 | 4 => json!({ "wildcard": self.wildcard() }),
            5 => json!({ "numeric": [self.pick(&["=", "<", "<=", ">", ">="]), low] }),
            6 => {
                json!({ "numeric": [self.pick(&[">", ">="]), low, self.pick(&["<", "<="]), low + self.number().abs() + 0.5] })
            }
            7 => json!({ "cidr": format!("{}/{}", self.address(), self.pick(&[0, 23, 24, 25, 32])) }),
            8 | 9 => json!({ "exists": self.0.bool() }),
            10 => json!({ "anything-but": self.several(1, 2, |random| json!(random.number())) }),
            11 => json!({ "anything-but": { affix: self.several(1, 2, |random| json!(random.text(1))) } }),
            12 => json!({ "anything-but": { "wildcard": self.wildcard() } }),
            _ => self.scalar(),
        }
    }

    /// Lists stand under `a` and `b`, and objects under `o` and `p`.
    fn pattern(&mut self, depth: u8) -> Value {
        let mut members = Map::new();
        for _ in 0..self.0.u8(1..4) {
            let (name, value) = match self.0.u8(..if depth == 0 { 3 } else { 6 }) {
                0..3 => (self.pick(&["a", "b", "a", "b", "o.a", "p.o.b"]), self.several(1, 3, Self::test)),
                3 | 4 => (self.pick(&["o", "p"]), self.pattern(depth - 1)),
                _ => ("$or", self.several(2, 3, |random| random.pattern(depth - 1))),
            };
            members.insert(name.to_owned(), value);
        }
        members.into()
    }

    fn event(&mut self, depth: u8) -> Value {
        let mut members = Map::new();
        for name in ["a", "b", "o", "p"] {
            let nests = depth > 0 && (name >= "o") == (self.0.u8(..10) > 0);
            let mut item = |random: &mut Self| if nests { random.event(depth - 1) } else { random.scalar() };
            match (self.0.u8(..8), item(self)) {
                (0, _) => {}
                (1 | 2, _) => _ = members.insert(name.to_owned(), self.several(0, 3, &mut item)),
                (3, first) => _ = members.insert(name.to_owned(), json!([[first], self.several(0, 2, &mut item)])),
                (4, Value::Object(inner)) => {
                    members.extend(inner.into_iter().map(|(key, it)| (format!("{name}.{key}"), it)))
                }
                (_, value) => _ = members.insert(name.to_owned(), value),
            }
        }
        members.into()
    }
}

#[test]
fn the_index_agrees_with_a_naive_matcher_while_rules_come_and_go() {
    let (mut hits, mut misses) = (0, 0);
    for seed in 0..20 {
        let (mut random, mut index) = (Random(Rng::with_seed(seed)), Index::new());
        let mut rules: Vec<(u8, Value, Pattern)> = Vec::new();
        for _ in 0..150 {
            let key = random.0.u8(..60);
            let previous = rules.extract_if(.., |rule| rule.0 == key).count() == 1;
            let depth = random.0.u8(..3);
            let json = random.pattern(depth);
            if random.0.u8(..4) == 0 {
                assert_eq!(index.remove(&key).is_some(), previous);
            } else {
                let pattern = Pattern::parse(&json.to_string()).unwrap();
                assert_eq!(index.insert(key, pattern.clone()).is_some(), previous);
                rules.push((key, json, pattern));
            }
            assert_eq!(index.len(), rules.len());

            let event = random.event(2);
            let text = event.to_string();
            let document = Document::parse(&text).unwrap();
            let mut expected: Vec<&u8> = Vec::new();
            for (key, json, pattern) in &rules {
                let matched = naive::matches(json, &event);
                assert_eq!(pattern.explain(document.root()).is_empty(), matched, "seed {seed}: {json} on {text}");
                expected.extend(matched.then_some(key));
            }
            assert_eq!(index.matches(document.root()), expected, "seed {seed}: {text}");
            (hits, misses) = (hits + expected.len(), misses + rules.len() - expected.len());
        }
    }
    assert!(hits > 5000 && misses > 5000, "{hits} hits and {misses} misses prove little");
}
