//! The order in which resources are made: each after all that it names.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::intrinsics::{Exposed, Piece, Scope, pieces};
use crate::mistake::{At, Result, wrong};
use crate::template::Resources;
use crate::types;
use crate::value::{children, intrinsic, texts};

type Needs<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

pub fn sorted<'a>(resources: &'a Resources, scope: &mut Scope) -> Result<Vec<&'a str>> {
    let mut waiting = Needs::new();
    for (id, resource) in resources {
        let mut names = texts(resource.attribute("DependsOn").clone()).at("DependsOn").under(resource.declared_at())?;
        let is_absent = |name: &String| matches!(scope.resources.get(name), Some(Exposed::Absent));
        if let Some(name) = names.iter().find(|name| !resources.contains_key(*name) && !is_absent(name)) {
            return wrong(format!("there is no resource {name}")).at("DependsOn").under(resource.declared_at());
        }
        if types::find(&resource.type_name).is_some() {
            mentions(&resource.properties, scope, &mut names);
        }
        let known = |name: &str| resources.get_key_value(name).map(|(id, _)| id.as_str());
        waiting.insert(
            id,
            names.iter().filter_map(|name| known(name).or_else(|| known(name.split('.').next()?))).collect(),
        );
    }
    // What starts to work at once goes as late as it can, so that policies which nothing names are in place.
    let is_eager = |id: &&str| types::find(&resources[*id].type_name).is_some_and(|found| found.is_eager);
    let mut order = Vec::new();
    while !waiting.is_empty() {
        let Some(next) = waiting.iter().filter(|(_, needs)| needs.is_empty()).map(|(id, _)| *id).min_by_key(is_eager)
        else {
            let circle = circle(&waiting);
            let reason = format!("resources depend on each other: {}", circle.join(" -> "));
            return wrong(reason).under(resources[circle[0]].declared_at());
        };
        waiting.remove(next);
        waiting.values_mut().for_each(|needs| _ = needs.remove(next));
        order.push(next);
    }
    Ok(order)
}

/// Collects what `value` refers to, as `Id` or `Id.Attribute`.
fn mentions(value: &Value, scope: &mut Scope, names: &mut Vec<String>) {
    match intrinsic(value) {
        // A name that cannot be worked out is reported when the resource's turn comes.
        Some(("Ref" | "Fn::GetAtt", target)) => names.extend(scope.text(target.get(0).unwrap_or(target))),
        Some(("Fn::Sub", argument)) => {
            for piece in pieces(argument.get(0).unwrap_or(argument).as_str().unwrap_or_default()) {
                match piece {
                    Piece::Name(name) if argument[1].get(name).is_none() => names.push(name.into()),
                    _ => {}
                }
            }
        }
        _ => {}
    }
    children(value).for_each(|(_, child)| mentions(child, scope, names));
}

/// Each of `waiting` needs another, so following them comes round.
fn circle<'a>(waiting: &Needs<'a>) -> Vec<&'a str> {
    let mut trail = Vec::new();
    for id in std::iter::successors(waiting.keys().next(), |id| waiting[**id].first()) {
        let start = trail.iter().position(|seen| seen == id);
        trail.push(*id);
        if let Some(start) = start {
            return trail.split_off(start);
        }
    }
    trail
}
