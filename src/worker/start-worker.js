// Starts the module that the worker is named after. A failure is reported so that it reaches the
// page as an `error` event.
import(`./${self.name}.js`).then((module) => module.default()).catch(reportError);
