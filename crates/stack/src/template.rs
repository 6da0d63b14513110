//! A template's sections and resources, before any value is worked out.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::document::{self, Lines};
use crate::mistake::{At, Mistake, Result, wrong};
use crate::value::{Members, known_members, members, take, text, texts};

const SECTIONS: &str = "AWSTemplateFormatVersion Conditions Description Globals Mappings Metadata Outputs Parameters \
                        Resources Rules Transform";
const ATTRIBUTES: &str = "Condition Connectors CreationPolicy DeletionPolicy DependsOn Description IgnoreGlobals \
                          Metadata Properties Type UpdatePolicy UpdateReplacePolicy Version";
const SAM: &str = "AWS::Serverless-2016-10-31";
const LANGUAGE_EXTENSIONS: &str = "AWS::LanguageExtensions";
/// AWS's limit.
pub const RESOURCES_MAX: usize = 500;

/// The default has no resources.
#[derive(Default)]
pub struct Template {
    file: String,
    lines: Lines,
    sections: Members,
    pub(crate) is_sam: bool,
    pub(crate) notes: Vec<String>,
}

#[derive(Default)]
pub struct Resource {
    pub type_name: String,
    pub properties: Value,
    /// All but its type, condition and properties.
    pub attributes: Members,
    /// The path of what it was made from, for a resource that SAM adds. Otherwise that of its properties.
    pub origin: Vec<String>,
}

pub type Resources = BTreeMap<String, Resource>;

impl Template {
    /// `file` is the name by which messages know it.
    pub fn parse(file: &str, text: &str) -> std::result::Result<Self, String> {
        let (root, lines, notes) =
            document::parse(text).map_err(|(line, reason)| format!("{file}:{line}: {reason}"))?;
        let notes = notes.into_iter().map(|(line, note)| format!("{file}:{line}: {note}")).collect();
        let mut template = Self { file: file.into(), lines, notes, ..Self::default() };
        template.read(root).map_err(|mistake| template.explain(&mistake))?;
        Ok(template)
    }

    fn read(&mut self, root: Value) -> Result<()> {
        if !root["Resources"].is_object() {
            return wrong("this is not a CloudFormation template: it has no Resources");
        }
        self.sections = known_members(root, SECTIONS)?;
        for transform in texts(take(&mut self.sections, "Transform")).at("Transform")? {
            self.is_sam |= transform == SAM;
            if transform != SAM && transform != LANGUAGE_EXTENSIONS {
                return wrong(format!("{transform} is not supported; {SAM} and {LANGUAGE_EXTENSIONS} are"))
                    .at("Transform");
            }
        }
        if !self.is_sam && self.sections.contains_key("Globals") {
            return wrong(format!("needs `Transform: {SAM}`")).at("Globals");
        }
        Ok(())
    }

    pub fn declares(&self, parameter: &str) -> bool {
        self.section("Parameters").get(parameter).is_some() || crate::parameters::is_dynamic(parameter)
    }

    pub(crate) fn section(&self, name: &str) -> &Value {
        self.sections.get(name).unwrap_or(&Value::Null)
    }

    /// Such as `app.yaml:12: Orders.RedrivePolicy: REASON`.
    pub(crate) fn explain(&self, Mistake { path, reason }: &Mistake) -> String {
        let is_shown = |(index, step): &(usize, &String)| *step != "Properties" && (*index > 0 || *step != "Resources");
        let steps: Vec<_> = path.iter().enumerate().filter(is_shown).map(|(_, step)| step.as_str()).collect();
        match (&*self.file, steps.join(".")) {
            ("", _) => reason.clone(),
            (file, _) if path.is_empty() => format!("{file}: {reason}"),
            (file, place) if place.is_empty() => format!("{file}:{}: {reason}", self.lines.of(path)),
            (file, place) => format!("{file}:{}: {place}: {reason}", self.lines.of(path)),
        }
    }
}

impl Resource {
    pub fn read(id: &str, declaration: Value) -> Result<Self> {
        if id.is_empty() || !id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return wrong("a logical id has only letters and digits");
        }
        let mut attributes = known_members(declaration, ATTRIBUTES)?;
        Ok(Self {
            type_name: text(&take(&mut attributes, "Type")).at("Type")?,
            properties: members(take(&mut attributes, "Properties")).at("Properties")?.into(),
            origin: ["Resources", id, "Properties"].map(String::from).into(),
            attributes,
        })
    }

    pub fn attribute(&self, name: &str) -> &Value {
        self.attributes.get(name).unwrap_or(&Value::Null)
    }

    /// The path of the resource that its author wrote.
    pub fn declared_at(&self) -> &[String] {
        &self.origin[..2]
    }
}
