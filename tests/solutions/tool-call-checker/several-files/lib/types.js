exports.isDictionary = (thing) => Boolean(thing) && Object.getPrototypeOf(thing) === Object.prototype;
exports.isText = (thing) => typeof thing === "string";
