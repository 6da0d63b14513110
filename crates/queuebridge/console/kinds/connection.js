// Connections, which hold the credentials of API destinations.

import { events } from "../api/services.js";
import { askForm } from "../ui/form.js";
import { facts, notice, section } from "../ui/widgets.js";
import { deleteButton, descriptionField, editButton, nameField } from "./shared.js";

/** @import { Values } from "../ui/form.js" */

/** @type {Record<string, string>} */
const TYPES = {
  API_KEY: "API key",
  BASIC: "User name and password",
  OAUTH_CLIENT_CREDENTIALS: "OAuth client credentials",
};

/** @param {any} [given] A connection's `AuthParameters`. */
const userIn = (given) =>
  given?.ApiKeyAuthParameters?.ApiKeyName ??
  given?.BasicAuthParameters?.Username ??
  given?.OAuthParameters?.ClientParameters?.ClientID;

/** The server keeps a secret that is left out. @param {Values} values @param {any} [old] */
function parameters({ type, header, user, client, endpoint, ...values }, old) {
  const secret = values.secret || undefined;
  if (type === "API_KEY") return { ApiKeyAuthParameters: { ApiKeyName: header, ApiKeyValue: secret } };
  if (type === "BASIC") return { BasicAuthParameters: { Username: user, Password: secret } };
  const [ClientParameters, HttpMethod] = [
    { ClientID: client, ClientSecret: secret },
    old?.OAuthParameters?.HttpMethod ?? "POST",
  ];
  return { OAuthParameters: { AuthorizationEndpoint: endpoint, HttpMethod, ClientParameters } };
}

/** @param {any} [old] */
function edit(old) {
  const given = old?.AuthParameters;
  /** @param {string} wanted */
  const only = (wanted) => ({ isRequired: true, when: (/** @type {Values} */ { type }) => type === wanted });
  return askForm(
    old ? `Edit ${old.Name}` : "Create connection",
    old ? "Save" : "Create",
    [
      nameField(old),
      descriptionField(old?.Description),
      {
        name: "type",
        label: "Authorization",
        type: "select",
        value: old?.AuthorizationType,
        options: Object.entries(TYPES),
      },
      { name: "header", label: "Header", value: userIn(given), placeholder: "X-Api-Key", ...only("API_KEY") },
      { name: "user", label: "User name", value: userIn(given), ...only("BASIC") },
      {
        name: "endpoint",
        label: "Token endpoint",
        value: given?.OAuthParameters?.AuthorizationEndpoint,
        ...only("OAUTH_CLIENT_CREDENTIALS"),
      },
      { name: "client", label: "Client id", value: userIn(given), ...only("OAUTH_CLIENT_CREDENTIALS") },
      {
        name: "secret",
        label: "Secret",
        type: "password",
        isRequired: !old,
        hint: old && "Leave it empty to keep the present one.",
      },
    ],
    async (values) => {
      const { ConnectionArn } = await events(old ? "UpdateConnection" : "CreateConnection", {
        Name: old?.Name ?? values.name,
        Description: values.description,
        AuthorizationType: values.type,
        AuthParameters: parameters(values, given),
      });
      return ConnectionArn;
    },
  );
}

/** @type {import("./shared.js").Kind} */
export const connection = {
  name: "connection",
  about: "A connection holds the credentials with which API destinations are called.",
  create: edit,

  async describe(ref) {
    const read = () => events("DescribeConnection", { Name: ref.name });
    const now = await read();
    const remove = () => events("DeleteConnection", { Name: ref.name });
    return {
      actions: [editButton(read, edit), deleteButton(ref, "API destinations that use it will fail.", remove)],
      settings: section(
        "Settings",
        null,
        now.StateReason && notice("warn", now.StateReason),
        facts([
          ["State", now.ConnectionState],
          ["Authorization", TYPES[now.AuthorizationType]],
          [now.AuthorizationType === "API_KEY" ? "Header" : "As", userIn(now.AuthParameters)],
          ["Token endpoint", now.AuthParameters?.OAuthParameters?.AuthorizationEndpoint],
          ["Description", now.Description],
        ]),
      ),
    };
  },
};
