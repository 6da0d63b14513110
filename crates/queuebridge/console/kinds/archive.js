// Archives of a bus's events.

import { events } from "../api/services.js";
import { code } from "../ui/code.js";
import { askForm } from "../ui/form.js";
import { count, minified, plural, pretty } from "../ui/format.js";
import { resourceLink } from "../ui/resources.js";
import { button, facts, section } from "../ui/widgets.js";
import {
  announce,
  arnField,
  deleteButton,
  descriptionField,
  editButton,
  nameField,
  numberField,
  sandboxLink,
} from "./shared.js";

/** @param {any} [old] */
const edit = (old) =>
  askForm(
    old ? `Edit ${old.ArchiveName}` : "Create archive",
    old ? "Save" : "Create",
    [
      nameField(old),
      !old && arnField({ name: "bus", label: "Event bus", isRequired: true }, ["bus"]),
      descriptionField(old?.Description),
      numberField("days", "Retention, in days", old?.RetentionDays || "", "For ever"),
      {
        name: "pattern",
        label: "Event pattern",
        type: "code",
        value: pretty(old?.EventPattern),
        hint: "Without one, every event is kept.",
      },
    ],
    async (values) => {
      const { ArchiveArn } = await events(old ? "UpdateArchive" : "CreateArchive", {
        ArchiveName: old?.ArchiveName ?? values.name,
        EventSourceArn: values.bus,
        Description: values.description,
        RetentionDays: Number(values.days),
        EventPattern: minified(values.pattern.trim()),
      });
      return ArchiveArn;
    },
  );

/** @param {any} archive */
async function replay(archive) {
  const started = await askForm(
    `Replay ${archive.ArchiveName}`,
    "Replay",
    [
      {
        name: "name",
        label: "Name of the replay",
        isRequired: true,
        hint: "The events are offered to every rule of the bus again.",
      },
      { name: "from", label: "From", type: "datetime-local", isRequired: true, isHalf: true },
      { name: "until", label: "Until", type: "datetime-local", isRequired: true, isHalf: true },
    ],
    ({ name, from, until }) =>
      events("StartReplay", {
        ReplayName: name,
        EventSourceArn: archive.ArchiveArn,
        EventStartTime: Date.parse(from) / 1000,
        EventEndTime: Date.parse(until) / 1000,
        Destination: { Arn: archive.EventSourceArn },
      }),
  );
  if (started) await announce("Started the replay");
}

/** @type {import("./shared.js").Kind} */
export const archive = {
  name: "archive",
  about: "An archive keeps a bus's events, so that they can be replayed.",
  create: edit,

  async describe(ref) {
    const named = { ArchiveName: ref.name };
    const read = () => events("DescribeArchive", named);
    const now = await read();
    return {
      actions: [
        button("Replay", () => replay(now), { icon: "redrive" }),
        editButton(read, edit),
        deleteButton(ref, "Its events are deleted for good.", () => events("DeleteArchive", named)),
      ],
      settings: [
        section(
          "Settings",
          null,
          facts([
            ["Event bus", resourceLink(now.EventSourceArn)],
            ["Events", count(now.EventCount)],
            ["Size", plural(now.SizeBytes, "byte")],
            ["Retention", now.RetentionDays ? plural(now.RetentionDays, "day") : "For ever"],
            ["Description", now.Description],
          ]),
        ),
        now.EventPattern &&
          section("Event pattern", sandboxLink({ pattern: now.EventPattern }), code(now.EventPattern)),
      ],
    };
  },
};
