//! One pass over a template, which plans or applies.
//!
//! A part is entered in the record before it is created or changed, and confirmed afterwards. So whatever a crash
//! leaves behind is known to be the stack's, and is set again by the next run.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use wire::client::{Refusal, Request};

use crate::deployment::{Action, Deployment, Host, Plan, Step};
use crate::draft::Draft;
use crate::intrinsics::{Exposed, MASK, Scope};
use crate::mistake::{At, Mistake, Result, wrong};
use crate::part::{Address, Kind, Part, Seen};
use crate::record::{Changes, Entry, Links};
use crate::template::{RESOURCES_MAX, Resource, Resources};
use crate::value::{known_members, members, text};
use crate::{order, sam, types};

/// The codes by which the services say that something is not there.
const MISSING: [&str; 4] = ["NoSuchEntity", "NotFoundException", "QueueDoesNotExist", "ResourceNotFoundException"];
/// Is in the name and the ARN that stand for a skipped resource.
const SKIPPED: &str = "queuebridge-skipped-";

pub struct Walk<'a, H> {
    pub deployment: &'a Deployment<'a, H>,
    /// The plan that is being applied. Without one, nothing is changed.
    pub approved: Option<&'a Plan>,
    pub scope: Scope<'a>,
    pub entries: BTreeMap<String, Entry>,
    /// The keys of the template's parts so far, each with its resource and digest.
    pub wanted: BTreeMap<String, (String, String)>,
    /// Each resource of the template, and whether it keeps what it replaces.
    pub keeps_replaced: BTreeMap<String, bool>,
    pub plan: Plan,
}

/// What the entries of one resource share.
struct Owner<'a> {
    id: &'a str,
    properties: &'a Value,
    is_retained: bool,
    is_confidential: bool,
}

impl<'a, H: Host> Walk<'a, H> {
    pub async fn run(
        deployment: &'a Deployment<'a, H>,
        approved: Option<&'a Plan>,
    ) -> (Plan, std::result::Result<(), String>) {
        let Deployment { template, state, options, .. } = deployment;
        let scope = match Scope::new(template, state, &options.parameters) {
            Ok(scope) => scope,
            Err(mistake) => return (Plan::default(), Err(template.explain(&mistake))),
        };
        let (entries, (wanted, keeps_replaced, plan)) = (state.entries.clone(), Default::default());
        let mut walk = Self { deployment, approved, scope, entries, wanted, keeps_replaced, plan };
        let outcome = walk.through().await;
        let explain =
            |mistake: Mistake| template.explain(&Mistake { reason: walk.scope.mask(&mistake.reason), ..mistake });
        let outcome = outcome.map_err(explain);
        (walk.plan, outcome)
    }

    async fn through(&mut self) -> Result<()> {
        self.plan.notes.clone_from(&self.deployment.template.notes);
        let resources = self.resources()?;
        self.refuse_unsupported(&resources)?;
        for id in order::sorted(&resources, &mut self.scope)? {
            let exposed = self.resource(id, &resources[id]).await?;
            self.scope.resources.insert(id.into(), exposed);
        }
        let links = self.outputs().at("Outputs")?;
        self.plan.obsolete = self.entries.keys().filter(|key| !self.wanted.contains_key(*key)).cloned().collect();
        self.remove(self.plan.obsolete.clone()).await?;
        if self.deployment.state.links.as_ref() != Some(&links) {
            self.save(Changes { links: Some(links), ..Changes::default() }).await?;
        }
        Ok(())
    }

    fn section(&mut self, name: &str) -> Result<crate::value::Members> {
        self.scope.unroll(self.deployment.template.section(name).clone()).and_then(members)
    }

    /// Those whose conditions hold, with the ones that SAM makes of them.
    fn resources(&mut self) -> Result<Resources> {
        let template = self.deployment.template;
        self.scope.declared_conditions = self.section("Conditions").at("Conditions")?;
        for name in Vec::from_iter(self.scope.declared_conditions.keys().cloned()) {
            self.scope.condition(&name).under(&["Conditions", &name])?;
        }
        self.scope.check_rules(template.section("Rules")).at("Rules")?;
        let (declared, mut resources) = (self.section("Resources").at("Resources")?, Resources::new());
        for (id, mut declaration) in declared {
            let path = ["Resources", &id];
            if self.scope.admits(&declaration).under(&path)? {
                self.scope.prune(&mut declaration).under(&path)?;
                resources.insert(id.clone(), Resource::read(&id, declaration).under(&path)?);
            } else {
                self.scope.resources.insert(id, Exposed::Absent);
            }
        }
        if template.is_sam {
            resources = sam::transform(resources, template.section("Globals"), &mut self.scope, &mut self.plan.notes)?;
        }
        if resources.len() > RESOURCES_MAX {
            return wrong(format!("a template can have at most {RESOURCES_MAX} resources")).at("Resources");
        }
        Ok(resources)
    }

    fn refuse_unsupported(&self, resources: &Resources) -> Result<()> {
        let mut unsupported = resources.iter().filter(|(_, resource)| types::find(&resource.type_name).is_none());
        let Some((_, first)) = unsupported.next().filter(|_| !self.deployment.options.skip_unsupported) else {
            return Ok(());
        };
        let others: String = unsupported.map(|(id, other)| format!(", nor is {id} ({})", other.type_name)).collect();
        let advice = match &*first.type_name {
            sam::FUNCTION => "Add `Transform: AWS::Serverless-2016-10-31`",
            _ => "--skip-unsupported applies the rest",
        };
        let place = first.origin.strip_suffix(&["Properties".to_owned()]).unwrap_or(&first.origin);
        wrong(format!("{} is not supported{others}. {advice}", first.type_name)).under(place)
    }

    async fn resource(&mut self, id: &str, resource: &Resource) -> Result<Exposed> {
        let Deployment { host, state, .. } = self.deployment;
        let Some(found) = types::find(&resource.type_name) else {
            self.plan.notes.push(format!("{id}: skipped, since {} is not supported", resource.type_name));
            let service = resource.type_name.split("::").nth(1).unwrap_or("skipped").to_lowercase();
            let name = format!("{SKIPPED}{id}");
            return Ok(Exposed::StandIn { arn: state.site.arn(&service, &name), name });
        };
        let keeps_replaced = self.retains(resource, "UpdateReplacePolicy")?;
        self.keeps_replaced.insert(id.into(), keeps_replaced);
        let (is_retained, reads) = (self.retains(resource, "DeletionPolicy")?, self.scope.secret_reads);
        let properties = self.scope.properties(&resource.properties).under(&resource.origin)?;
        let is_confidential = found.holds_secrets || self.scope.secret_reads > reads;
        let (parts, attributes, notes) = Default::default();
        let mut draft = Draft {
            id,
            site: &state.site,
            properties: known_members(properties.clone(), found.properties).under(&resource.origin)?,
            metadata: resource.attribute("Metadata"),
            package: &|code| host.package(code),
            parts,
            attributes,
            notes,
        };
        (found.build)(&mut draft).under(&resource.origin)?;
        let owner = Owner { id, properties: &properties, is_retained, is_confidential };
        self.parts(&owner, &mut draft).await.under(&resource.origin)?;
        self.plan.notes.extend(draft.notes.iter().map(|note| format!("{id}: {}", self.scope.mask(note))));
        Ok(Exposed::Attributes(draft.attributes))
    }

    fn retains(&mut self, resource: &Resource, policy: &str) -> Result<bool> {
        let retains = self.scope.value(resource.attribute(policy)).and_then(|value| match value.as_str() {
            Some("Retain" | "RetainExceptOnCreate") => Ok(true),
            _ if value.is_null() || value == "Delete" => Ok(false),
            _ => wrong("must be Delete, Retain or RetainExceptOnCreate"),
        });
        retains.at(policy).under(resource.declared_at())
    }

    async fn parts(&mut self, owner: &Owner<'_>, draft: &mut Draft<'_>) -> Result<()> {
        for part in &draft.parts {
            let needs = part.kind.needs.iter().filter_map(|pointer| part.create.input.pointer(pointer)?.as_str());
            if needs.into_iter().any(|needed| needed.contains(SKIPPED)) {
                draft.notes.push(format!("the {} is left out, since it needs a skipped resource", part.address));
                continue;
            }
            let (key, digest) = (part.address.key(), part.digest());
            match self.wanted.insert(key.clone(), (owner.id.into(), digest.clone())) {
                None => {}
                // Attaching the same thing twice does no harm.
                Some((_, same)) if same == digest && part.kind.parent.is_some() => continue,
                Some((other, _)) => {
                    return wrong(format!("{other} also defines the {}", part.address)).under(&part.path);
                }
            }
            let answer = self.settle(owner, part).await?;
            let seen = Seen { address: &part.address, answer: &answer };
            draft.attributes.extend(part.kind.attributes.iter().filter_map(|(name, at)| Some((*name, seen.text(at)?))));
        }
        Ok(())
    }

    /// Brings one part into line, and returns what the server then says of it.
    async fn settle(&mut self, owner: &Owner<'_>, part: &Part) -> Result<Value> {
        let key = part.address.key();
        let (answer, stamp) = self.look(part.kind, &part.address).await.under(&part.path)?;
        let entry = Entry {
            address: part.address.clone(),
            resource: owner.id.into(),
            stamp,
            fixed: part.fixed_digest(),
            tag_keys: part.tags.keys().cloned().collect(),
            is_retained: owner.is_retained,
            digest: Some(part.digest()),
            is_confidential: owner.is_confidential,
        };
        let Some(action) = self.decide(part, self.entries.get(&key), &entry, &answer)? else {
            return self.enter(key, Some(entry)).await.map(|()| answer);
        };
        if self.approved.is_none() {
            self.step(action, &entry);
            return Ok(if entry.stamp.is_some() { answer } else { Value::Null });
        }
        self.carry_out(action, owner, part, entry, &answer).await
    }

    async fn carry_out(
        &mut self,
        action: Action,
        owner: &Owner<'_>,
        part: &Part,
        entry: Entry,
        answer: &Value,
    ) -> Result<Value> {
        let (key, blame) = (part.address.key(), |refusal| blamed(owner, part, &refusal));
        let old = self.entries.get(&key).cloned();
        let tag_keys: BTreeSet<_> = old.iter().flat_map(|old| &old.tag_keys).chain(&entry.tag_keys).cloned().collect();
        // Until a part has been confirmed its stamp may still change, since that can be a tag.
        let stamp = old.as_ref().filter(|_| action == Action::Update).and_then(|old| old.stamp.clone());
        self.enter(key.clone(), Some(Entry { stamp, digest: None, tag_keys: tag_keys.clone(), ..entry.clone() }))
            .await?;
        let set = if entry.stamp.is_some() { part.kind.update } else { part.kind.create };
        let mut outcome = self.send(set(&Seen { address: &part.address, answer }, &part.create)).await?;
        if outcome.as_ref().is_err_and(|refusal| refusal.code.contains("Exceeded")) && self.make_room(&entry).await? {
            let (answer, _) = self.look(part.kind, &part.address).await?;
            outcome = self.send(set(&Seen { address: &part.address, answer: &answer }, &part.create)).await?;
        }
        if let Err(refusal) = outcome {
            // What was refused is not the stack's, whoever makes one of that name later.
            if action != Action::Update {
                self.enter(key, old).await?;
            }
            return Err(blame(refusal));
        }
        self.step(action, &entry);
        if !tag_keys.is_empty() {
            let (answer, stamp) = self.look(part.kind, &part.address).await?;
            if let Err(refusal) = self.send(retagging(part, &answer, &tag_keys)).await? {
                self.enter(key, Some(Entry { stamp, digest: None, tag_keys, ..entry })).await?;
                return Err(blame(refusal));
            }
        }
        let (answer, stamp) = self.look(part.kind, &part.address).await?;
        self.enter(key, Some(Entry { stamp, ..entry })).await.map(|()| answer)
    }

    fn decide(&self, part: &Part, old: Option<&Entry>, new: &Entry, answer: &Value) -> Result<Option<Action>> {
        let address = &part.address;
        let unchangeable =
            |what: &str| wrong(format!("the {address} cannot change its {what}. Give it a new name to replace it"));
        Ok(Some(match old {
            Some(old) if new.stamp.is_none() && old.stamp.is_some() => Action::Restore,
            _ if new.stamp.is_none() => Action::Create,
            Some(old) if old.stamp.is_none() || old.stamp == new.stamp => {
                if old.fixed != new.fixed {
                    return unchangeable(&part.kind.fixed.join(" or "));
                }
                return Ok((old.digest != new.digest).then_some(Action::Update));
            }
            _ if self.deployment.options.adopt => match part.fixed_otherwise(answer) {
                Some(member) => return unchangeable(member),
                None => Action::Adopt,
            },
            _ => {
                let reason =
                    format!("the {address} exists, and this stack did not create it. `apply --adopt` takes it over");
                return wrong(reason).under(&part.path);
            }
        }))
    }

    fn outputs(&mut self) -> Result<Links> {
        let (state, mut exports) = (self.deployment.state, BTreeMap::new());
        for (name, output) in self.section("Outputs")? {
            self.output(&name, output, &mut exports).at(&name)?;
        }
        for (name, value) in state.links.iter().flat_map(|links| &links.exports) {
            let importer = state.others.iter().find(|(_, links)| links.imports.contains(name));
            if let Some((importer, _)) = importer.filter(|_| exports.get(name) != Some(value)) {
                return wrong(format!(
                    "the export {name} cannot change or go, because the stack {importer} imports it"
                ));
            }
        }
        Ok(Links { exports, imports: self.scope.imports.clone() })
    }

    fn output(&mut self, name: &str, output: Value, exports: &mut BTreeMap<String, String>) -> Result<()> {
        let output = Value::from(known_members(output, "Condition Description Export Value")?);
        if !self.scope.admits(&output)? {
            return Ok(());
        }
        let reads = self.scope.secret_reads;
        let value = self.scope.text(&output["Value"]).at("Value")?;
        let is_secret = self.scope.secret_reads > reads;
        self.plan.outputs.insert(name.into(), if is_secret { MASK.into() } else { self.scope.mask(&value) });
        let Some(export) = output.get("Export") else { return Ok(()) };
        let export = self.scope.value(export).and_then(|export| text(&export["Name"]).at("Name")).at("Export")?;
        let (is_secret, value) = (self.scope.secret_reads > reads, self.deployment.state.site.exported(&value));
        let rival = self.deployment.state.others.iter().find(|(_, links)| links.exports.contains_key(&export));
        match rival {
            Some((rival, _)) => wrong(format!("the stack {rival} already exports {export}")),
            None if is_secret => wrong("a NoEcho value cannot be exported, since exports are stored in clear"),
            None => exports.insert(export, value).map_or(Ok(()), |_| wrong("another output has this name")),
        }
        .at("Export")
    }

    pub fn step(&mut self, action: Action, entry: &Entry) {
        let part = self.scope.mask(&entry.address.to_string());
        self.plan.steps.push(Step { action, resource: entry.resource.clone(), part });
    }

    /// What the server says of a part, and its stamp if it is there.
    pub async fn look(&self, kind: &Kind, address: &Address) -> Result<(Value, Option<String>)> {
        match self.call(&(kind.read)(address)).await? {
            Ok(answer) => Ok((answer.clone(), (kind.stamp)(&Seen { address, answer: &answer }))),
            Err(refusal) if MISSING.contains(&&*refusal.code) => Ok((Value::Null, None)),
            Err(refusal) => wrong(format!("cannot read the {address}: {}", refusal.message)),
        }
    }

    pub async fn call(&self, request: &Request) -> Result<std::result::Result<Value, Refusal>> {
        match self.deployment.host.call(request).await.map_err(Mistake::new)? {
            Err(refusal) if refusal.status.is_server_error() => wrong(refusal.message),
            answer => Ok(answer),
        }
    }

    /// Stops at the first refusal. Deleting what has gone is none.
    pub async fn send(&self, requests: Vec<Request>) -> Result<std::result::Result<(), Refusal>> {
        for request in requests {
            let is_removal = ["Delete", "Detach", "Remove"].iter().any(|verb| request.operation.starts_with(verb));
            match self.call(&request).await? {
                Err(refusal) if !(is_removal && MISSING.contains(&&*refusal.code)) => return Ok(Err(refusal)),
                _ => {}
            }
        }
        Ok(Ok(()))
    }

    pub async fn enter(&mut self, key: String, entry: Option<Entry>) -> Result<()> {
        if self.entries.get(&key) != entry.as_ref() {
            self.save(Changes { entries: [(key.clone(), entry.clone())].into(), links: None }).await?;
            self.entries.remove(&key);
            self.entries.extend(entry.map(|entry| (key, entry)));
        }
        Ok(())
    }

    async fn save(&self, changes: Changes) -> Result<()> {
        if self.approved.is_none() { Ok(()) } else { self.deployment.host.save(changes).await.map_err(Mistake::new) }
    }
}

/// Only keys that the stack once set are removed.
fn retagging(part: &Part, answer: &Value, known_keys: &BTreeSet<String>) -> Vec<Request> {
    let (Some(tagging), seen) = (&part.kind.tagging, Seen { address: &part.address, answer }) else {
        return Vec::new();
    };
    let dropped: Vec<_> = known_keys.iter().filter(|key| !part.tags.contains_key(*key)).collect();
    let remove = (!dropped.is_empty()).then(|| (tagging.remove)(&seen, &dropped));
    remove.into_iter().chain((!part.tags.is_empty()).then(|| (tagging.add)(&seen, &part.tags))).collect()
}

fn blamed(owner: &Owner, part: &Part, refusal: &Refusal) -> Mistake {
    let pointer: String = part.path.iter().map(|step| format!("/{step}")).collect();
    let mut mistake = Mistake::quoting(&refusal.message, owner.properties.pointer(&pointer).unwrap_or(&json!({})));
    mistake.path.splice(..0, part.path.iter().cloned());
    mistake
}
