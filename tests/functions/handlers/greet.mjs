export const handler = async (event, context) => {
  if (!event.name) throw new RangeError("nobody to greet");
  console.log(`greeting ${event.name}`);
  return { greeting: `hello ${event.name}`, from: context.functionName };
};
