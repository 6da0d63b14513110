//! Metric math: arithmetic, and the functions that work on one period at a time.
//!
//! As on AWS, a value that only one side of an operator has meets 0, and a point that is no finite number is dropped.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use super::{Minute, Periods};

/// Brackets within each other, with expressions that name each other (ours).
const NESTING_MAX: usize = 32;
/// Points that the operators and functions of one request may read (ours).
const WORK_MAX: usize = 5_000_000;
const SUPPORTED: &str =
    "queuebridge has + - * /, SUM, AVG, MIN and MAX of an array, METRICS(), PERIOD(m) and FILL(m, number).";

pub struct Series {
    pub periods: Periods,
    pub points: BTreeMap<Minute, f64>,
}

enum Value {
    Number(f64),
    Series(Arc<Series>),
    Array(Vec<Arc<Series>>),
}

/// A request's queries, by id.
pub struct Sheet<'a> {
    window: Range<Minute>,
    metrics: Vec<Arc<Series>>,
    known: HashMap<&'a str, Arc<Series>>,
    /// Each is taken out when its turn comes, so a ring of them finds one missing.
    expressions: HashMap<&'a str, &'a str>,
    depth: usize,
    work: usize,
}

/// Takes `token` off the front of what is left of an expression.
fn eat(rest: &mut &str, token: char) -> bool {
    rest.trim_start().strip_prefix(token).map(|after| *rest = after).is_some()
}

impl<'a> Sheet<'a> {
    pub fn new(window: Range<Minute>) -> Self {
        Self { window, metrics: Vec::new(), known: HashMap::new(), expressions: HashMap::new(), depth: 0, work: 0 }
    }

    pub fn add_metric(&mut self, id: &'a str, series: Series) {
        let series = Arc::new(series);
        self.metrics.push(series.clone());
        self.known.insert(id, series);
    }

    pub fn add_expression(&mut self, id: &'a str, text: &'a str) {
        self.expressions.insert(id, text);
    }

    pub fn series(&mut self, id: &'a str) -> Result<Arc<Series>, String> {
        if let Some(series) = self.known.get(id) {
            return Ok(series.clone());
        }
        let mut rest = self.expressions.remove(id).ok_or_else(|| format!("{id} is no query, or depends on itself."))?;
        match self.sum(&mut rest)? {
            _ if !rest.trim().is_empty() => Err(format!("Unexpected text: {}. {SUPPORTED}", rest.trim())),
            Value::Series(series) => Ok(self.known.entry(id).or_insert(series).clone()),
            _ => Err("The result must be one time series.".into()),
        }
    }

    fn sum(&mut self, rest: &mut &'a str) -> Result<Value, String> {
        self.chain(rest, [('+', |a, b| a + b), ('-', |a, b| a - b)], |sheet, rest| {
            sheet.chain(rest, [('*', |a, b| a * b), ('/', |a, b| a / b)], Self::nested)
        })
    }

    fn chain(
        &mut self,
        rest: &mut &'a str,
        operators: [(char, Operator); 2],
        operand: fn(&mut Self, &mut &'a str) -> Result<Value, String>,
    ) -> Result<Value, String> {
        let mut left = operand(self, rest)?;
        while let Some((_, operator)) = operators.iter().find(|(token, _)| eat(rest, *token)) {
            let right = operand(self, rest)?;
            left = self.apply(*operator, left, right)?;
        }
        Ok(left)
    }

    fn nested(&mut self, rest: &mut &'a str) -> Result<Value, String> {
        self.depth += 1;
        if self.depth > NESTING_MAX {
            return Err(format!("It is nested more than {NESTING_MAX} deep."));
        }
        self.operand(rest).inspect(|_| self.depth -= 1)
    }

    fn operand(&mut self, rest: &mut &'a str) -> Result<Value, String> {
        if eat(rest, '-') {
            let value = self.nested(rest)?;
            return self.apply(|a, b| a - b, Value::Number(0.0), value);
        }
        if eat(rest, '(') {
            let [value] = self.list(rest, ')')?.try_into().map_err(|_| "Brackets must hold one value.")?;
            return Ok(value);
        }
        if eat(rest, '[') {
            let members = self.list(rest, ']')?.into_iter().map(|value| match value {
                Value::Series(series) => Ok(series),
                _ => Err("An array holds time series."),
            });
            return Ok(Value::Array(members.collect::<Result<_, _>>()?));
        }
        let text = rest.trim_start();
        let word;
        (word, *rest) = text
            .split_at(text.find(|it: char| !it.is_ascii_alphanumeric() && !"_.".contains(it)).unwrap_or(text.len()));
        match word.chars().next() {
            Some('a'..='z') => self.series(word).map(Value::Series),
            Some('0'..='9' | '.') => word.parse().map(Value::Number).map_err(|_| format!("{word} is no number.")),
            Some('A'..='Z') if eat(rest, '(') => self.list(rest, ')').and_then(|arguments| self.call(word, &arguments)),
            _ => Err(format!("A value is expected at \"{text}\". {SUPPORTED}")),
        }
    }

    fn list(&mut self, rest: &mut &'a str, close: char) -> Result<Vec<Value>, String> {
        let mut values = Vec::new();
        while !eat(rest, close) {
            if !values.is_empty() && !eat(rest, ',') {
                return Err(format!("A {close} is missing."));
            }
            values.push(self.sum(rest)?);
        }
        Ok(values)
    }

    fn call(&mut self, name: &str, arguments: &[Value]) -> Result<Value, String> {
        let total = |values: &[f64]| values.iter().sum::<f64>();
        match (name, arguments) {
            ("METRICS", []) => Ok(Value::Array(self.metrics.clone())),
            ("PERIOD", [Value::Series(series)]) => Ok(Value::Number(series.periods.minutes as f64 * 60.0)),
            ("FILL", [Value::Series(series), Value::Number(filler)]) => {
                let starts = series.periods.starts(&self.window);
                self.charge(starts.len())?;
                Ok(finite(series.periods, starts.map(|at| (at, *series.points.get(&at).unwrap_or(filler)))))
            }
            ("SUM", [Value::Array(all)]) => self.across(all, total),
            ("AVG", [Value::Array(all)]) => self.across(all, |values| total(values) / values.len() as f64),
            ("MIN", [Value::Array(all)]) => self.across(all, |values| values.iter().copied().fold(f64::MAX, f64::min)),
            ("MAX", [Value::Array(all)]) => self.across(all, |values| values.iter().copied().fold(f64::MIN, f64::max)),
            _ => Err(format!("{name} is not supported, or not with these arguments. {SUPPORTED}")),
        }
    }

    fn charge(&mut self, points: usize) -> Result<(), String> {
        self.work += points + 1;
        if self.work > WORK_MAX { Err(format!("The expressions read more than {WORK_MAX} points.")) } else { Ok(()) }
    }

    /// The periods that all of them have.
    fn admit(&mut self, all: &[Arc<Series>]) -> Result<Periods, String> {
        all.iter().try_for_each(|series| self.charge(series.points.len()))?;
        let periods = all.first().ok_or("The array is empty.")?.periods;
        let agree = all.iter().all(|series| series.periods == periods);
        agree.then_some(periods).ok_or_else(|| "Series that are combined must have the same Period.".into())
    }

    fn across(&mut self, all: &[Arc<Series>], reduce: impl Fn(&[f64]) -> f64) -> Result<Value, String> {
        let (periods, mut columns) = (self.admit(all)?, BTreeMap::<_, Vec<_>>::new());
        all.iter()
            .flat_map(|series| &series.points)
            .for_each(|(at, value)| columns.entry(*at).or_default().push(*value));
        Ok(finite(periods, columns.into_iter().map(|(at, values)| (at, reduce(&values)))))
    }

    fn apply(&mut self, operator: Operator, left: Value, right: Value) -> Result<Value, String> {
        let mut sides = Vec::new();
        for side in [&left, &right] {
            match side {
                Value::Number(_) => {}
                Value::Series(series) => sides.push(series.clone()),
                Value::Array(_) => return Err("An array must be reduced with SUM, AVG, MIN or MAX first.".into()),
            }
        }
        let at = |minute| operator(left.at(minute), right.at(minute));
        if sides.is_empty() {
            return Ok(Value::Number(at(Minute::default())));
        }
        let minutes = sides.iter().flat_map(|series| series.points.keys());
        Ok(finite(self.admit(&sides)?, minutes.map(|minute| (*minute, at(*minute)))))
    }
}

type Operator = fn(f64, f64) -> f64;

impl Value {
    fn at(&self, minute: Minute) -> f64 {
        match self {
            Self::Number(number) => *number,
            Self::Series(series) => series.points.get(&minute).copied().unwrap_or(0.0),
            Self::Array(_) => f64::NAN,
        }
    }
}

fn finite(periods: Periods, points: impl Iterator<Item = (Minute, f64)>) -> Value {
    Value::Series(Arc::new(Series { periods, points: points.filter(|(_, value)| value.is_finite()).collect() }))
}
