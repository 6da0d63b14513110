//! The part of botocore's model format that the generator reads.

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};
use flate2::read::GzDecoder;
use indexmap::IndexMap;
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Model {
    pub metadata: Metadata,
    pub operations: IndexMap<String, Operation>,
    pub shapes: IndexMap<String, Shape>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub service_id: String,
}

#[derive(Deserialize)]
pub struct Operation {
    pub http: Http,
    pub input: Option<Reference>,
    pub output: Option<Reference>,
    #[serde(default)]
    pub errors: Vec<Reference>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Http {
    pub method: String,
    pub request_uri: String,
    pub response_code: Option<u16>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Shape {
    #[serde(rename = "type")]
    pub kind: String,
    /// In the model's order, which is also the order of AWS's validation messages.
    pub members: IndexMap<String, Reference>,
    pub required: Vec<String>,
    pub payload: Option<String>,
    pub member: Option<Reference>,
    pub key: Option<Reference>,
    pub value: Option<Reference>,
    pub flattened: bool,
    #[serde(rename = "locationName")]
    pub location_name: Option<String>,
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub pattern: Option<String>,
    #[serde(rename = "enum")]
    pub values: Vec<String>,
    pub sensitive: bool,
    pub error: ErrorTraits,
    pub fault: bool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reference {
    pub shape: String,
    pub location: Option<String>,
    pub location_name: Option<String>,
    /// A list that is left out when empty, and empty when left out.
    #[serde(skip)]
    pub omitted_when_empty: bool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ErrorTraits {
    pub code: Option<String>,
    pub http_status_code: Option<u16>,
}

impl Shape {
    fn references(&self) -> impl Iterator<Item = &Reference> {
        self.members.values().chain(&self.member).chain(&self.key).chain(&self.value)
    }
}

impl Model {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = fs::read(path).with_context(|| format!("reading {}", path.display()))?;
        if path.extension().is_some_and(|extension| extension == "json") {
            return Ok(serde_json::from_slice(&bytes)?);
        }
        let mut json = Vec::new();
        GzDecoder::new(bytes.as_slice()).read_to_end(&mut json)?;
        Ok(serde_json::from_slice(&json)?)
    }

    /// The names of `roots` and of every shape inside them.
    pub fn reachable<'a>(&'a self, roots: impl Iterator<Item = &'a Reference>) -> BTreeSet<&'a str> {
        let mut found = BTreeSet::new();
        let mut pending: Vec<_> = roots.collect();
        while let Some(reference) = pending.pop() {
            if found.insert(reference.shape.as_str()) {
                pending.extend(self.shapes[&reference.shape].references());
            }
        }
        found
    }

    /// Takes element names, error codes and statuses from an older model of the same service.
    pub fn adopt_query_names(&mut self, query: &Model) {
        for (name, shape) in &mut self.shapes {
            let Some(old) = query.shapes.get(name) else { continue };
            shape.error = old.error.clone();
            for (new, old) in [(&mut shape.key, &old.key), (&mut shape.value, &old.value)] {
                if let (Some(new), Some(old)) = (new, old) {
                    new.location_name.clone_from(&old.location_name);
                }
            }
            for (member, new) in &mut shape.members {
                let Some(old) = old.members.get(member) else { continue };
                // The name may be on the member, on its map, or on its list's item.
                let target = &query.shapes[&old.shape];
                let of_item = target.member.as_ref().and_then(|item| item.location_name.as_ref());
                new.location_name = old.location_name.as_ref().or(target.location_name.as_ref()).or(of_item).cloned();
            }
        }
    }
}
