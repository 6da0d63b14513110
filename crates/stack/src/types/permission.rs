//! The statements of a function's policy.

use serde_json::json;
use wire::client::Request;
use wire::lambda::{AddPermissionRequest, GetPolicyRequest, RemovePermissionRequest};

use super::{Type, call, function};
use crate::draft::Draft;
use crate::mistake::Result;
use crate::part::{Kind, Seen};

const ID_CHARS_MAX: usize = 100;

pub const PERMISSION_TYPE: Type = Type::new(
    "AWS::Lambda::Permission",
    "Action EventSourceToken FunctionName FunctionUrlAuthType InvokedViaFunctionUrl Principal PrincipalOrgID \
     SourceAccount SourceArn",
    permission,
);

pub static PERMISSION: Kind = Kind {
    parent: Some((&function::FUNCTION, 1)),
    stamp: |seen| Seen::among(&seen.statements(), "Sid", seen.name(1)),
    update: |seen, create| [remove(seen), vec![create.clone()]].concat(),
    needs: &["/FunctionName", "/SourceArn"],
    ..Kind::new("permission", |address| call!(GetPolicyRequest, {"FunctionName": address.name(0)}), remove)
};

fn remove(seen: &Seen) -> Vec<Request> {
    vec![call!(RemovePermissionRequest, {"FunctionName": seen.name(0), "StatementId": seen.name(1)})]
}

fn permission(draft: &mut Draft) -> Result<()> {
    let (function, id) = (function::named(draft)?, draft.generated_name(ID_CHARS_MAX, &[]));
    draft.expose([("Ref", &id), ("Id", &id)]);
    if function::is_configured(draft, &function) {
        draft.notes.push(format!("not applied: the server's function {function} admits its own account, and no other"));
        return Ok(());
    }
    let input = draft.rest(json!({"StatementId": id}));
    draft.add::<AddPermissionRequest>(&PERMISSION, &[&function, &id], input).map(drop)
}
