package berth_test

var draftRights []right
