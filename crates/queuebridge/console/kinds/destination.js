// API destinations.

import { events } from "../api/services.js";
import { askForm, optionalNumber } from "../ui/form.js";
import { resourceLink } from "../ui/resources.js";
import { facts, section } from "../ui/widgets.js";
import { arnField, deleteButton, descriptionField, editButton, nameField, numberField } from "./shared.js";

const METHODS = ["POST", "PUT", "PATCH", "GET", "DELETE", "HEAD", "OPTIONS"];

/** @param {any} [old] */
const edit = (old) =>
  askForm(
    old ? `Edit ${old.Name}` : "Create API destination",
    old ? "Save" : "Create",
    [
      nameField(old),
      {
        name: "endpoint",
        label: "Endpoint",
        value: old?.InvocationEndpoint,
        placeholder: "https://example.com/orders/*",
        isRequired: true,
      },
      {
        name: "method",
        label: "Method",
        type: "select",
        value: old?.HttpMethod,
        options: METHODS.map((name) => [name, name]),
        isHalf: true,
      },
      numberField("rate", "Rate limit, per second", old?.InvocationRateLimitPerSecond, "300"),
      arnField(
        {
          name: "connection",
          label: "Connection",
          value: old?.ConnectionArn,
          isRequired: true,
          hint: "It holds the credentials.",
        },
        ["connection"],
      ),
      descriptionField(old?.Description),
    ],
    async (values) => {
      const { ApiDestinationArn } = await events(old ? "UpdateApiDestination" : "CreateApiDestination", {
        Name: old?.Name ?? values.name,
        Description: values.description,
        InvocationEndpoint: values.endpoint,
        HttpMethod: values.method,
        InvocationRateLimitPerSecond: optionalNumber(values.rate),
        ConnectionArn: values.connection,
      });
      return ApiDestinationArn;
    },
  );

/** @type {import("./shared.js").Kind} */
export const destination = {
  name: "destination",
  about: "An API destination is an HTTP endpoint that rules and pipes call. Create its connection first.",
  create: edit,

  async describe(ref) {
    const read = () => events("DescribeApiDestination", { Name: ref.name });
    const now = await read();
    const remove = () => events("DeleteApiDestination", { Name: ref.name });
    return {
      actions: [editButton(read, edit), deleteButton(ref, "Rules and pipes that call it will fail.", remove)],
      settings: section(
        "Settings",
        null,
        facts([
          ["Endpoint", now.InvocationEndpoint],
          ["Method", now.HttpMethod],
          ["Rate limit, per second", now.InvocationRateLimitPerSecond],
          ["Connection", resourceLink(now.ConnectionArn)],
          ["Description", now.Description],
        ]),
      ),
    };
  },
};
