// Starts the page.

document.body.dataset.state = "loading";
